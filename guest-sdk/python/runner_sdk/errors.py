"""The two ways in which a record goes wrong. Any other exception is a crash, shown with its traceback."""


class Reject(Exception):
    """Refuses the record, and takes back what it emitted. The job goes on if the user allows rejects."""


class Fail(Exception):
    """Fails the job, whatever rejects the user allows."""
