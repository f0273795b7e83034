"""What the tests share: commands, servers, small projects and stand-in environments."""
