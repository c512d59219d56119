"""A paper or a key as a whole document, in each format."""

from collections.abc import Mapping, Sequence

from clusterglm.report import Report, escape, plain
from clusterglm.report.document import Heading, Piece
from clusterglm.report.saving import DOCUMENTS
from clusterglm.teaching.practice.marking import INSTRUCTION
from clusterglm.teaching.practice.problem import Problem
from clusterglm.teaching.worked import Step, Worked

ENDINGS = {"html": ".html", "latex": ".tex", "docx": ".docx", "markdown": ".md", "text": ".txt"}

_PREAMBLE = r"""\documentclass[11pt]{article}
\usepackage[T1]{fontenc}
\usepackage{lmodern,booktabs,longtable}
\usepackage[a4paper,margin=2.2cm]{geometry}
\setlength{\parindent}{0pt}
\setlength{\parskip}{4pt}
\raggedright
\begin{document}"""
_TOGETHER = "\\bigskip\\begin{minipage}{\\textwidth}\\raggedright\n%s\n\\end{minipage}"

Section = Heading | Report | Worked


def paper(title: str, version: int, problems: Sequence[Problem], format: str) -> bytes:
    marks = sum(problem.marks for problem in problems)
    opening = f"There are {marks} marks, and each part's are in brackets. {INSTRUCTION}"
    name = f"{title}: version {version}"
    sections: list[Section] = [Heading(name, 1), Report(f"Name: {'.' * 60}", opening)]
    for number, problem in enumerate(problems, start=1):
        sections += [Heading(f"Question {number} ({problem.marks} marks)"), problem]
    return _document(name, sections, format)


def key(title: str, papers: Mapping[int, Sequence[Problem]], format: str) -> bytes:
    sections: list[Section] = []
    for version, problems in papers.items():
        sections.append(Heading(f"{title}: key to version {version}", 1))
        for number, problem in enumerate(problems, start=1):
            heading = f"Question {number} ({problem.marks} marks)"
            story, data, _ = problem.parts
            given = Step("Given", story, data)
            sections.append(Worked(heading, given, *problem.solution().steps, numbered=False))
    return _document(f"{title}: key", sections, format)


def _document(title: str, sections: Sequence[Section], format: str) -> bytes:
    if (ending := ENDINGS[format]) in DOCUMENTS:
        return DOCUMENTS[ending](title, [piece for each in sections for piece in _pieces(each)])
    texts: list[str] = []
    for each in sections:
        text = (
            _heading(each, format) if isinstance(each, Heading) else getattr(each, f"to_{format}")()
        )
        if format == "latex" and isinstance(each, Problem):  # on one page with its heading
            text = _TOGETHER % f"{texts.pop()}\n{text}"
        texts.append(text)
    if format == "latex":
        texts = [_PREAMBLE, *texts, r"\end{document}"]
    return ("\n\n".join(texts) + "\n").encode()


def _pieces(section: Section) -> Sequence[Piece]:
    if isinstance(section, Worked):
        return [Heading(section.title), *section._pieces(3)]
    return [section] if isinstance(section, Heading) else section.parts


def _heading(heading: Heading, format: str) -> str:
    words, rank = heading
    if format == "latex":
        command = r"\clearpage\section*" if rank == 1 else r"\subsection*"
        return f"{command}{{{escape.latex(words)}}}"
    if format == "markdown":
        return f"{'#' * rank} {escape.markdown(words)}"
    return f"{plain.paragraph(words)}\n{'=-'[rank - 1] * min(len(words), plain.LINE_WIDTH)}"
