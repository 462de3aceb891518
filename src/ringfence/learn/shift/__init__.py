"""The shift test: can the banks be told apart by their rows, and by which features?"""
