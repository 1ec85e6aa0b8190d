"""The dialect of the XWorkmate desktop app. It translates, and holds no rules of its own."""

# The body of `GET /`, which the health checks of existing deployments compare.
GREETING = "xworkmate-bridge is running"
