import pytest

from slopewise.errors import NotFoundError
from slopewise.store import aliases, models
from slopewise.store.handle import open_store
from tests.store.rows import at_once


def test_every_form_of_reference(store):
    first, second = (models.add(store, "prices", "{}") for _ in range(2))
    aliases.put(store, "prices", "live", 1)
    meanings = {first.id: first, "prices": second, "prices@1": first, "prices@live": first}
    for ref, model in meanings.items():
        assert models.resolve(store, ref) == model.id
    assert [model.aliases for model in models.page(store, 9, name="prices").items] == [
        (),
        ("live",),
    ]


@pytest.mark.parametrize(
    ("ref", "hint"),
    [
        ("price", "Did you mean 'prices'"),
        ("prices@2", "newest version of 'prices' is 1"),
        ("prices@" + "9" * 30, "newest version"),
        ("prices@", "aliases: none"),
        ("\0@\ud800", "lists them"),
    ],
)
def test_an_unknown_reference_says_what_there_is(store, ref, hint):
    models.add(store, "prices", "{}")
    with pytest.raises(NotFoundError, match=hint):
        models.resolve(store, ref)


def test_versions_are_never_shared_or_reused(store):
    racing = at_once(lambda: models.add(store, "prices", "{}"))
    assert sorted(model.version for model in racing) == list(range(1, 9))
    models.delete(store, models.resolve(store, "prices"))
    assert models.add(store, "prices", "{}").version == 9


def test_another_connection_sees_moves_and_deletions_at_once(store, settings):
    versions = [models.add(store, "prices", "{}") for _ in range(2)]
    with open_store(settings) as other:
        for model in versions:
            aliases.put(store, "prices", "live", model.version)
            assert models.resolve(other, "prices@live") == model.id
        models.delete(store, versions[1].id, force=True)
        assert models.resolve(other, "prices") == versions[0].id
        for ref in ("prices@live", "prices@2", versions[1].id):
            with pytest.raises(NotFoundError):
                models.resolve(other, ref)


def test_aliases_are_listed_and_deleted(store):
    models.add(store, "prices", "{}")
    alias = aliases.put(store, "prices", "live", 1)
    for absent in (2, 10**30):
        with pytest.raises(NotFoundError):
            aliases.put(store, "prices", "live", absent)
    assert aliases.page(store, 9).items == [alias]
    aliases.delete(store, "prices", "live")
    with pytest.raises(NotFoundError):
        aliases.delete(store, "prices", "live")
