from stoker.integrations.call_site import call_site

PROGRAM = """
def build():
    return call_site()

train = build()
validation = build()
"""


def test_a_call_is_known_by_the_lines_that_led_to_it_and_not_by_its_folder():
    ranks = [{"call_site": call_site}, {"call_site": call_site}]
    for rank, names in enumerate(ranks):
        exec(compile(PROGRAM, f"/machine{rank}/train.py", "exec"), names)

    assert ranks[0]["train"] == ranks[1]["train"] != ranks[0]["validation"] == ranks[1]["validation"]
