"""Exams: a different paper for each student, the key, and their answers marked."""

from clusterglm.teaching.exams.versions import Exam, exam

__all__ = ["Exam", "exam"]
