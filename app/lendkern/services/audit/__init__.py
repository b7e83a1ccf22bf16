"""Who is acting, and the log of what they changed."""
