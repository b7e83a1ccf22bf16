"""The HTTP interface: routes, request and reply shapes, keys and the console."""
