"""SSH, by paramiko. `access` and `keys` can be imported without paying for that library."""
