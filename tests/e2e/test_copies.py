"""The copies of an object store's segments take bounded room, and never fail a commit."""


def test_the_oldest_copies_make_room(monkeypatch):
    from kitaru_zenml.backend.stores import copies

    monkeypatch.setattr(copies, "MAX_SIZE", 10)
    kept = copies.Copies()
    for name in "abc":
        kept.keep(name, name.encode() * 4)
    assert [kept.get(name) for name in "abc"] == [None, None, b"cccc"]


def test_a_full_temporary_folder_only_loses_copies(project):
    project.python("""
        import resource
        from kitaru_zenml.backend.stores.copies import Copies
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        kept = Copies()
        kept.keep("large", bytes(9_000_000))
        kept.keep("small", b"x")
        assert (kept.get("large"), kept.get("small")) == (None, b"x")
    """)
