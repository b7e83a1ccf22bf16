"""The second approver's work: approving or rejecting changes, and the setting itself."""
