"""A study's images: the store that its runs share, and the order in which they will need them."""

from evolve.data.images.prepare import ImageStore
from evolve.data.items import Item
from evolve.evaluation.cases import Case
from evolve.study.prepare import Prepared
from evolve.study.prepare_plan import PreparedPlan


def image_store(prepared: PreparedPlan) -> ImageStore:
    """Return a store that prepares the images of every cell, and notices if a file changes."""
    store = ImageStore(next(iter(prepared.studies.values())).record.image_prep)
    for cell, records in prepared.records.items():
        store.reader.expect(prepared.items[cell].values(), {id_: r.images for id_, r in records.items()})
    return store


def required_cases(prepared: Prepared) -> list[Case]:
    """Return the mini, the holdout and the test part, and the rest of the pool if a pipeline may reach it."""
    cases, record = prepared.cases, prepared.record
    size = max(record.settings["minis"].values())
    has_pipeline = any(block["rule"] == "pipeline" for block in record.strategies.values())
    rest = cases.mini(len(cases.pool_items))[size:] if has_pipeline else []
    return [*cases.mini(size), *cases.part("holdout"), *cases.part("test"), *rest]


def items_in_order_of_need(prepared: Prepared) -> list[Item]:
    return [case.item for case in required_cases(prepared)]
