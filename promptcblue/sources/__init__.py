"""Examples from CBLUE's native files and from users' tables, and answers written back into the native layouts."""
