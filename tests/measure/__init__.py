"""Measurements on real processes. They print figures and assert only that no message was harmed."""
