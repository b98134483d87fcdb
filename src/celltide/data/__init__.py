"""Generated traffic, Telecom Italia's public sets, and the reader that knows them."""
