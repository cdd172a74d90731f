def test_every_kind_of_update_reaches_a_gated_graph(graph_updates):
    wrong, status = graph_updates.result()
    assert wrong == ["", ""]
    assert (status["graph_launches"], status["gated_graph_launches"], status["graph_limit"]) == (10, 10, None)
