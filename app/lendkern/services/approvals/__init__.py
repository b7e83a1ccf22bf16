"""The second approver: changes that wait for another person."""
