"""From the files that banks bring to the arrays that models learn from."""
