import phisim as ps


def outcome(action):
    """What the action returns, or its error as the recordings spell one."""
    try:
        return action()
    except ps.Error as error:
        return {"error": type(error).__name__}


def place_for(recorded):
    return {"gpu": "sim", "gpu_pinned": "pinned"}.get(recorded, recorded)


def assert_every_kind_has_a_test(cases, namespace):
    assert cases
    assert {f"test_{case['kind']}" for case in cases} <= namespace.keys()
