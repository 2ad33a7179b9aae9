"""A model's outputs by way of ONNX."""

import onnxruntime
import pandas as pd

import rbfit


def in_onnx(model, rows, folder):
    rbfit.export_onnx(model, folder / "m.onnx")
    session, rows = onnxruntime.InferenceSession(folder / "m.onnx"), rows.copy()
    for name in rows.select_dtypes("datetime"):
        rows[name] = (rows[name] - pd.Timestamp(0)) / pd.Timedelta("1D")
    if [each.name for each in session.get_inputs()] == ["X"]:
        return session.run(None, {"X": rows[list(model.feature_names_in_)].to_numpy(float)})
    feeds = {}
    for each in session.get_inputs():
        cells, is_text = rows[[each.name]], each.type == "tensor(string)"
        feeds[each.name] = cells.fillna("").to_numpy(object) if is_text else cells.to_numpy(float)
    return session.run(None, feeds)
