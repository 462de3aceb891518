"""What runs inside a bank: its policy, its rows and its one door out."""
