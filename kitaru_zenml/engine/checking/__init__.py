"""Runs today's code against a record, in memory: what checks an execution, and replays an exported one."""
