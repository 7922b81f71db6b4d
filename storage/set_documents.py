"""Gene sets in JSON and XML, as MSigDB distributes them."""

import json
from typing import Any
from xml.etree import ElementTree

from cohortrank.storage.annotations import position_of
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.set_names import NamedSets

# In order of preference.
_MEMBER_KEYS = ("genesymbols", "memberssymbolized", "symbols", "genes", "members", "geneids")
_NAME_KEYS = ("standardname", "name", "setname", "set", "term", "pathway", "id")


def _get_field(record: dict[str, Any], plain_keys: tuple[str, ...]) -> Any:
    keys = [key for key, value in record.items() if value]
    index = position_of(keys, plain_keys)
    return None if index is None else record[keys[index]]


def _get_members(origin: str, set_name: str, value: Any) -> list[str]:
    if isinstance(value, dict):
        is_weight_map = all(isinstance(weight, int | float) for weight in value.values())
        is_empty = position_of(list(value), _MEMBER_KEYS) is not None
        value = (
            list(value) if is_weight_map else _get_field(value, _MEMBER_KEYS) or ([] if is_empty else None)
        )
    if isinstance(value, str):
        return value.split(",")
    if not isinstance(value, list) or any(isinstance(member, dict | list) for member in value):
        raise InputError(
            f"{origin}: the entry {set_name!r} is neither a list of genes nor has one as `geneSymbols`, "
            "`genes` or `members`. Give the collection as a GMT file."
        )
    return [str(member) for member in value if member is not None]


def _parse_records(origin: str, records: list[dict[str, Any]]) -> NamedSets:
    sets = []
    for record in records:
        if (set_name := _get_field(record, _NAME_KEYS)) is None:
            raise InputError(
                f"{origin}: a set with the fields {listing(record)} has no `name`. Give the collection as a "
                "GMT file."
            )
        sets.append((str(set_name), _get_members(origin, str(set_name), record)))
    return sets


def parse_json_sets(origin: str, text: str, default_name: str) -> NamedSets:
    """An object of sets by name, an array of set records, one such record, or an array of genes."""
    repeated_entries: list[tuple[str, Any]] = []

    def build_object(entries: list[tuple[str, Any]]) -> dict[str, Any]:
        # The outermost object is built last, and a dict would drop its repeated set names.
        repeated_entries[:] = entries
        return dict(entries)

    try:
        document = json.loads(text, object_pairs_hook=build_object)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} starts as JSON but is not valid ({error}). Download it again.") from error
    if isinstance(document, list):
        if all(isinstance(entry, dict) for entry in document):
            return _parse_records(origin, document)
        return [(default_name, _get_members(origin, default_name, document))]
    if isinstance(_get_field(document, _NAME_KEYS), str):
        return _parse_records(origin, [document])
    return [(set_name, _get_members(origin, set_name, value)) for set_name, value in repeated_entries]


def parse_xml_sets(origin: str, text: str) -> NamedSets:
    """The attributes of each GENESET element."""
    if "<!ENTITY" in text:
        raise InputError(f"{origin} declares XML entities, which are not read. Give the GMT file.")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{origin} is not well-formed XML ({error}). Give the GMT file.") from error
    records = [element.attrib for element in root.iter("GENESET")]
    if not records:
        raise InputError(f"{origin} is XML without MSigDB's GENESET elements. Give the GMT file.")
    return _parse_records(origin, records)
