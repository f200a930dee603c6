"""The steps of reading a question set that have changed since format version 2."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from evolve.data.formats.rows import Row
from evolve.data.images.dicom.order import FrameOrder, anatomical_order
from evolve.data.mapping.answer_forms import plain_answers
from evolve.data.mapping.choices import ListFinder
from evolve.data.mapping.columns import Columns
from evolve.data.mapping.contents import id_by_content, require_one_question
from evolve.data.mapping.listed import separate_options
from evolve.data.mapping.repeated import without_options

# Takes the rows, their columns' roles so far, the user's choice of columns, and the set's name. Returns
# columns by role, which never displace the user's, or raises InputError.
ColumnCheck = Callable[[Sequence[Row], Columns, Mapping[str, str], str], dict[str, str]]


@dataclass(frozen=True)
class Conventions:
    """The functions that do those steps. The defaults are this release's; `data/v2.py` has the others."""

    # Applied in order, each to the roles that the ones before it gave.
    column_checks: tuple[ColumnCheck, ...] = (require_one_question, id_by_content)
    plain_answers: Callable[[Sequence[Row], Columns, Mapping[str, str]], list[Row]] = plain_answers
    find_list: ListFinder = separate_options
    remove_list: Callable[[str, dict[str, str]], str] = without_options
    frame_order: FrameOrder = anatomical_order
