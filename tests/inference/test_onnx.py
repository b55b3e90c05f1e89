import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import tiny
import torch
from transformers import AutoModel, pipeline

from hf_sslre import Predictor, SSLREError, SSLREForRelationExtraction, export_onnx, extract_triples
from hf_sslre.cli.main import main
from hf_sslre.data.writing import write_rows
from hf_sslre.inference import onnx_export
from hf_sslre.training.distilling import distil

LONG = "ada " + "we hear that " * 60 + "ben"
CROWDED = " , ".join(tiny.NAMES)
ROWS = [
    *tiny.make_rows(30),
    tiny.make_row(LONG, "ada", "ben"),
    tiny.make_row("x y", "x", "y"),
    tiny.make_row("ada [SEP] ben", "ada", "ben"),
    *(tiny.make_row(CROWDED, head, tail) for head in tiny.NAMES[:9] for tail in tiny.NAMES[7:]),
]


@pytest.fixture(scope="module")
def int8_model(tiny_model, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("int8"))
    assert main(["export", tiny_model, "--output", folder, "--precision", "int8"]) == 0
    return folder


@pytest.mark.parametrize(
    ("family", "markers"),
    [*((family, None) for family in (*tiny.FAMILIES, "albert", "deberta-v2")), ("bert", "inline")],
)
def test_fp32_scores_match_pytorch(family, markers, tmp_path):
    encoder = tiny.save_encoder(tmp_path / "encoder", family)
    model = SSLREForRelationExtraction.from_encoder(encoder, ["NA", "a", "b"], markers=markers)
    torch.nn.init.normal_(model.classifier.weight, std=0.3)
    model.save_pretrained(tmp_path / "model")
    exported = Predictor(export_onnx(tmp_path / "model", tmp_path / "onnx"))
    expected = Predictor(model).probabilities(ROWS)
    assert expected.std(axis=0).min() > 0.01
    assert np.abs(exported.probabilities(ROWS) - expected).max() < 1e-4
    assert np.abs(exported.probabilities(ROWS[:1]) - expected[:1]).max() < 1e-4


def test_int8_has_seven_bit_weights_and_nearly_the_same_scores(tiny_model, int8_model):
    graph = onnx.load(f"{int8_model}/model.onnx")
    matrices = [onnx.numpy_helper.to_array(tensor) for tensor in graph.graph.initializer if len(tensor.dims) == 2]
    assert [np.abs(weights).max() <= 64 for weights in matrices if weights.dtype == np.int8] == [True] * 12
    assert b".py" not in graph.SerializeToString()
    expected = Predictor(tiny_model).probabilities(ROWS[:30])
    assert np.abs(Predictor(int8_model).probabilities(ROWS[:30]) - expected).max() < 0.05


def test_an_int8_score_does_not_depend_on_the_other_rows(int8_model):
    predictor = Predictor(int8_model)
    alone = np.concatenate([predictor.probabilities([row]) for row in ROWS[:40]])
    assert np.abs(predictor.probabilities(ROWS)[:40] - alone).max() < 1e-4


def test_an_outlier_channel_does_not_spoil_int8(tiny_model, tmp_path):
    predictor = Predictor(tiny_model)
    expected = predictor.probabilities(ROWS[:30])
    layer = predictor.model.encoder.encoder.layer[0].attention
    layer.self.value.weight.data[3] *= 3000
    layer.self.value.bias.data[3] *= 3000
    layer.output.dense.weight.data[:, 3] /= 3000
    predictor.model.save_pretrained(tmp_path / "model")
    exported = Predictor(export_onnx(tmp_path / "model", tmp_path / "int8", "int8"))
    assert np.abs(exported.probabilities(ROWS[:30]) - expected).max() < 0.05


def test_the_commands_and_the_pipeline_take_an_export(int8_model, tmp_path, capsys):
    write_rows(tiny.make_rows(40, seed=2), rows := tmp_path / "rows.jsonl")
    (tmp_path / "text.txt").write_text("ada founded ben .\n")
    (tmp_path / "names.txt").write_text("ada\nben\n")
    assert main(["predict", int8_model, str(rows)]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 40
    assert main(["evaluate", int8_model, str(rows), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] > 0.7
    assert main(["extract", int8_model, str(tmp_path / "text.txt"), "--names", str(tmp_path / "names.txt")]) == 0
    assert '"founded"' in capsys.readouterr().out
    extractor = pipeline("relation-extraction", model=Predictor(int8_model).model)
    assert extractor("ada founded ben .", head="ada", tail="ben")[0]["label"] == "founded"


def test_an_export_predicts_and_evaluates_without_importing_pytorch(int8_model, tmp_path):
    write_rows(tiny.make_rows(5), rows := tmp_path / "rows.jsonl")
    program = f"""
import sys
from hf_sslre.cli.main import main
assert [main([command, {int8_model!r}, {str(rows)!r}]) for command in ("predict", "evaluate")] == [0, 0]
print(sorted({{"torch", "transformers", "sklearn"}} & set(sys.modules)))
"""
    lines = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert lines.count('"prediction"') == 5
    assert lines.splitlines()[-1] == "[]"


def test_a_distilled_export_has_fewer_layers_and_finds_the_same_triples(finding_model, tmp_path, caplog):
    unlabelled = [{key: row[key] for key in ("text", "h", "t")} for row in tiny.make_rows(600, seed=3)]
    write_rows(unlabelled, file := tmp_path / "rows.jsonl")
    assert main(["export", finding_model, "--output", str(tmp_path / "small"), "--distil", str(file)]) == 0
    assert "agrees with the whole one" in caplog.text
    small, rows = Predictor(tmp_path / "small"), tiny.make_rows(100, seed=4)
    assert small.model.config.text_config.num_hidden_layers == 1
    assert small.evaluate(rows)["accuracy"] > 0.9
    assert next(extract_triples(small, "ada founded ben ."))["relation"] == "founded"


@pytest.mark.parametrize("family", [*tiny.FAMILIES, "albert", "deberta-v2"])
def test_every_family_can_be_distilled(family, tmp_path):
    model = SSLREForRelationExtraction.from_encoder(tiny.save_encoder(tmp_path, family), ["NA", "a"])
    student = distil(model, tiny.make_rows(25))
    assert student.config.text_config.num_hidden_layers == 1
    assert not torch.equal(student.projection.weight, model.projection.weight)
    assert np.isfinite(Predictor(student).probabilities(ROWS[:5])).all()


def test_a_large_model_keeps_its_weights_in_a_second_file(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_export, "_LARGEST_SINGLE_FILE", 0)
    folder = export_onnx(tiny_model, tmp_path)
    assert (folder / "model.onnx_data").stat().st_size > (folder / "model.onnx").stat().st_size
    assert np.allclose(Predictor(folder).probabilities(ROWS), Predictor(tiny_model).probabilities(ROWS), atol=1e-4)


def test_an_export_that_differs_is_not_saved(tiny_model, tmp_path, monkeypatch):
    def faulty_trace(model, *args, trace=onnx_export.write_graph):
        model.classifier.bias.data[0] += 1
        trace(model, *args)

    monkeypatch.setattr(onnx_export, "write_graph", faulty_trace)
    with pytest.raises(SSLREError, match="was not saved"):
        export_onnx(tiny_model, tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_export_replaces_only_an_earlier_one(tiny_model, int8_model, tmp_path):
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(SSLREError, match=r"config\.json would be replaced"):
        export_onnx(tiny_model, tmp_path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    earlier = shutil.copytree(int8_model, tmp_path / "earlier")
    assert Predictor(export_onnx(tiny_model, earlier, overwrite=True)).config.onnx_precision == "fp32"


def test_an_export_of_format_2_gives_its_models_scores():
    stored = Path(__file__).parents[1] / "fixtures/format2"
    expected = Predictor(stored / "model").probabilities(ROWS)
    assert np.abs(Predictor(stored / "onnx").probabilities(ROWS) - expected).max() < 1e-4


def test_mistakes_get_advice(tiny_model, int8_model, tmp_path):
    for mistake, message in [
        (lambda: export_onnx(tiny_model, tiny_model, overwrite=True), "folder of its own"),
        (lambda: export_onnx(tiny_model, int8_model), "is not empty"),
        (lambda: export_onnx(int8_model, tmp_path), "already an export"),
        (lambda: export_onnx(tiny_model, tmp_path, layers=1), "give rows to distil on"),
        (lambda: export_onnx(tiny_model, tmp_path, distil_on=ROWS, layers=2), "from 1 to 1, not 2"),
        (lambda: export_onnx(tiny_model, tmp_path, distil_on=[]), "0 sentences are too few"),
        (lambda: Predictor(int8_model, precision="fp32"), "in int8 only"),
        (lambda: Predictor(int8_model, device="cuda"), "runs on the CPU"),
        (lambda: AutoModel.from_pretrained(int8_model), "load it with hf_sslre.Predictor"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()
