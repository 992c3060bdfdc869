"""The course formats, which are detected by the files at the root of a bundle."""

from kg.readers.bundles import Bundle
from kg.readers.courses.cartridge.blackboard import is_blackboard_export, read_blackboard_export
from kg.readers.courses.cartridge.manifest import is_cartridge, read_cartridge
from kg.readers.courses.cnxml import is_cnxml_collection, read_cnxml_collection
from kg.readers.courses.directory.reader import (
    has_documents,
    read_document_directory,
    read_named_files,
)
from kg.readers.courses.mooccube.release import is_mooccube_release, read_mooccube_release
from kg.readers.courses.moodle.backup import is_moodle_backup, read_moodle_backup
from kg.readers.courses.ocw import is_ocw_download, read_ocw_download
from kg.readers.courses.olx import is_olx_course, read_olx_course
from kg.readers.courses.outline import CourseReader

READERS = (
    CourseReader("an Open edX course", is_olx_course, read_olx_course),
    CourseReader("a Blackboard export", is_blackboard_export, read_blackboard_export),
    CourseReader("a Common Cartridge", is_cartridge, read_cartridge),
    CourseReader("a Moodle backup", is_moodle_backup, read_moodle_backup),
    CourseReader("a CNXML collection", is_cnxml_collection, read_cnxml_collection),
    CourseReader("an MIT OpenCourseWare download", is_ocw_download, read_ocw_download),
    CourseReader(
        "a MOOCCube release",
        is_mooccube_release,
        read_mooccube_release,
        has_fields=True,
    ),
)
# The fallback for files outside any export.
DIRECTORY_READER = CourseReader("a folder of documents", has_documents, read_document_directory)
NAMED_DOCUMENTS = DIRECTORY_READER._replace(read=read_named_files)


def detect_course_reader(bundle: Bundle) -> CourseReader | None:
    """Return the first reader that detects its format in `bundle`, or None."""
    return next((reader for reader in READERS if reader.detect(bundle)), None)
