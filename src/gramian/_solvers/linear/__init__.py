"""Linear machines, solved through the conjugates of their loss and their penalty."""
