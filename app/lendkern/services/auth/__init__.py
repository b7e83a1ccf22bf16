"""Who a caller is: API keys, and sign-in by OpenID Connect."""
