"""What people see: the terminal, metrics and the web page."""
