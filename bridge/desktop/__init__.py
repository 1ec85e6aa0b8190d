"""The dialect of the XWorkmate desktop app. It translates, and holds no rules of its own."""
