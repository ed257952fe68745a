import cyscan


def test_a_survey_has_a_row_for_every_polytope_favourable_or_not(tmp_path):
    job = {"geometries": {"kreuzer_skarke": {"h11": [1, 2, 3]}}}
    table = cyscan.run(job, tmp_path / "study", workers=1).table()
    assert (table.status == "ok").all()
    assert table.groupby("h11").favourable.agg(["size", "sum"]).values.tolist() == [[5, 5], [36, 36], [244, 243]]
    (row,) = table[~table.favourable].itertuples()
    assert (row.h11, len(row.kahler_moduli)) == (3, 2)
