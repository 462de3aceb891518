"""`ringfence schema`: agreeing on columns, and fitting one bank's file to them."""
