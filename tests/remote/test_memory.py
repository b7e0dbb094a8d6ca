"""Memory through a ZenML server."""


def test_a_list_has_the_newest_version_of_more_keys_than_one_request_asks_for(connected):
    main = """
        from kitaru import memory
        memory.configure("many")
        for number in [*range(53), 0]:
            memory.set(f"k{number}", number)
        memory.delete("k1")
        listed = {one.key: one.version for one in memory.list()}
        assert listed == {"k0": 2} | {f"k{number}": 1 for number in range(2, 53)}
        assert memory.get("k0") == 0 and memory.set("k0", 1).version == 3
    """
    connected.run(connected.script("", main))
