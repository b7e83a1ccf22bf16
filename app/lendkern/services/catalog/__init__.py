"""Look-ups of a model's versions, policies and files. Nothing here changes what decides."""
