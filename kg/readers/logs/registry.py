"""The supported log formats, and their detection."""

import re

from kg.io.files import File
from kg.readers.archives import is_archive
from kg.readers.logs.edx import EDX
from kg.readers.logs.events import EventLog, LogFormat
from kg.readers.logs.moodle import MOODLE
from kg.readers.logs.streams import LogStream
from kg.readers.logs.xapi import XAPI
from kg.readers.tabular.sheets import split_file_name

LOG_FORMATS = (
    XAPI,
    EDX,
    MOODLE,
)

# Excludes documents that quote statements. Log rotation appends .1 or -20240331.
_SUFFIX = re.compile(r"|\.(json|jsonl|ndjson|log|txt|csv|tsv|xlsx|xapi|dat|out|\d+)([-_]\d.*)?")


def detect_log_format(file: File) -> LogFormat | None:
    """Return the format of `file`, detected from its content; None if it is no log."""
    if is_archive(file.name) or not _SUFFIX.fullmatch(split_file_name(file)[1]):
        return None
    stream = LogStream(file)
    return next((log_format for log_format in LOG_FORMATS if log_format.detect(stream)), None)


def read_log(file: File, log_format: LogFormat) -> EventLog:
    """Read the views in a log. Their times are not parsed yet."""
    log = EventLog(file.name, log_format)
    log_format.read(LogStream(file), log)
    return log
