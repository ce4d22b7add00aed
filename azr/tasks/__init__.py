"""Task kinds: what each role is asked, how its reply is read, and how that is judged."""
