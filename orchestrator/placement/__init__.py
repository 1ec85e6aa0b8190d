"""The waiting, files and commands around the pure routing function."""
