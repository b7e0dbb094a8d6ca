"""The worker that runs a flow, and the threads, processes and jobs that it runs in."""
