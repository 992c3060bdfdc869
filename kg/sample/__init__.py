"""The sample catalogue of ``kg demo``. Its README says where each table comes from."""

from pathlib import Path

FOLDER = Path(__file__).parent
