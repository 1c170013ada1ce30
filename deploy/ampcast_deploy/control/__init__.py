"""The workstation's side of the control topics: keys, orders and pulled history."""
