import math

import numpy as np
import pytest
import tiny
import torch

from benchmarks import systems
from benchmarks.accuracy import scores_of
from benchmarks.peers.bags import BAG_SIZE, PoolingTrainer, pooled_logits
from benchmarks.peers.base import info_nce
from benchmarks.peers.checked import train_alone, train_corrected
from benchmarks.peers.cil import REPLACED_SHARE, perturbed
from benchmarks.peers.confident_learning import folds_of
from benchmarks.peers.cosine import CONFIDENCE_PENALTY, self_training_loss
from benchmarks.peers.hiclre import HiclreTrainer, positives
from benchmarks.peers.label_models import ABSTAIN, majority_vote, snorkel, vote_matrix
from benchmarks.peers.pare import PareTrainer
from benchmarks.peers.sent import NEGATIVE_SAMPLES, negative_loss, relabelled
from benchmarks.tasks import Run
from hf_sslre.errors import SSLREError
from hf_sslre.model.decisions_sslre import probabilities
from hf_sslre.model.packing_sslre import pack, tokenise
from hf_sslre.selection.entries import LEFT_OUT

QUICK = {"learning_rate": 1e-2, "head_rate_factor": 2, "num_train_epochs": 3, "per_device_train_batch_size": 24}
QUICK |= {"bf16": False, "use_cpu": True, "disable_tqdm": True, "seed": 0}


def with_pair_ids(rows):
    """Pairs of about two rows that share their true relation, as a knowledge base would have it."""
    ids = [f"{row['gold']}-{index // 8}" for index, row in enumerate(rows)]
    return [row | {side: row[side] | {"id": pair} for side in "ht"} for row, pair in zip(rows, ids, strict=True)]


@pytest.fixture
def run_on(easy_encoder, tmp_path):
    return lambda rows, **settings: Run(rows, easy_encoder, QUICK | settings, tmp_path)


POOLING = ["bag-one", "bag-avg", "bag-att", "cil", "cil-light", "hiclre"]


@pytest.mark.parametrize("name", [*POOLING, "pare", "sent", "cosine", "cleanlab-3-folds"])
def test_a_peer_learns_the_phrases(name, run_on):
    # A bag gives one loss term for several rows, and a wrong label would make a whole bag of its own.
    epochs, noise = (7, 0) if name in POOLING else (3, 0.05)
    trainer = systems.train(name, run_on(with_pair_ids(tiny.make_rows(300, noise)), num_train_epochs=epochs))
    scores = scores_of(trainer, with_pair_ids(tiny.make_rows(120, seed=1)))
    # At its published weight, CIL's contrast takes much of a one-layer encoder to tell the sentences apart.
    assert scores["micro_f1"] > (0.8 if name == "cil" else 0.9)
    assert scores["bag_auc"] > 0.9


def test_peers_get_the_steps_rates_and_shift_of_plain_fine_tuning(run_on):
    text = "ada founded ben , cleo never saw dan ."
    rows = [tiny.make_row(text, "ada", "ben", "founded"), tiny.make_row(text, "cleo", "dan", "NA"), *tiny.make_rows(30)]
    run = run_on(rows, num_train_epochs=1, bf16=True)

    def recipe(name):
        trainer = systems.train(name, run)
        rates = {group["initial_lr"] for group in trainer.optimizer.param_groups}
        return trainer.state.global_step, rates, trainer.model.config.negative_bias

    plain = recipe("supervised")
    assert plain[2] > 0
    assert [recipe(name) for name in ("bag-att", "pare", "cil", "hiclre", "cosine")] == [plain] * 5


@pytest.mark.parametrize("name", ["bag-one", "pare", "cil", "hiclre"])
def test_a_step_may_have_no_bag(name, run_on):
    rows = with_pair_ids(tiny.make_rows(8))
    trainer = systems.train(name, run_on(rows, per_device_train_batch_size=1, num_train_epochs=1))
    assert not all(trainer.batches.plan()[0])
    assert np.isfinite(trainer.bag_scores(rows)).all()


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        # For label 0 the second sentence has the larger logit, but the first the larger probability.
        ("one", [[2, 0], [4, 8]]),
        ("avg", [[3, 4], [3, 4]]),
        # Weights of 3/4 and 1/4 for label 0; 1/5 and 4/5 for label 1.
        ("att", [[2.5, 2], [3.6, 6.4]]),
    ],
)
def test_pooling_by_hand(pooling, expected):
    logits = torch.tensor([[[2.0, 0], [4, 8], [99, -99]]])
    attention = torch.tensor([[[3.0, 1], [1, 4], [99, 99]]]).log()
    pooled = pooled_logits(pooling, logits, attention, torch.tensor([[True, True, False]]))
    np.testing.assert_allclose(pooled[0], expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["bag-one", "bag-avg", "bag-att"])
def test_bags_of_one_row_train_as_plain_fine_tuning_does(name, run_on):
    rows = [row | {"h": row["h"] | {"id": str(index)}} for index, row in enumerate(tiny.make_rows(20))]
    run = run_on(rows, weak_dropout=0.0, optim="sgd")
    logits = [systems.train(system, run).logits_for(rows, "") for system in (name, "supervised")]
    np.testing.assert_allclose(*logits, atol=1e-5)


def test_bag_scores_pool_a_pair_under_the_negative_shift(run_on):
    rows = [tiny.make_row(f"ada {phrase} ben", "ada", "ben", label) for label, (phrase, _) in tiny.PHRASES.items()]
    trainer = PoolingTrainer(run_on(rows), "one")
    config = trainer.model.config
    config.negative_bias = 1.5
    logits = trainer.logits_for(rows, "")
    np.testing.assert_allclose(trainer.bag_scores(rows)[2], probabilities(logits, config).max(axis=0), atol=1e-6)
    trainer.pooling = "avg"
    mean = probabilities(logits.mean(axis=0, keepdims=True), config)
    np.testing.assert_allclose(trainer.bag_scores(rows)[:1], mean, atol=1e-6)


def test_bags_are_capped_and_a_sentence_s_bags_stay_together(run_on):
    crowded = [tiny.make_row("ada ben cleo dan", *pair, "NA") for pair in [("ada", "ben"), ("cleo", "dan")]]
    large = [tiny.make_row(f"eve founded gus {count}", "eve", "gus", "founded") for count in range(9)]
    others = [tiny.make_row(f"max met {name}", "max", name, "NA") for name in tiny.NAMES[:8]]
    trainer = PoolingTrainer(run_on([*crowded, *large, *others]), "avg")
    seen = set()
    for seed in range(20):
        bags = [bag.tolist() for bag in trainer.draw_bags(np.random.default_rng(seed))]
        assert sorted(map(len, bags)) == [1] * 10 + [BAG_SIZE]
        assert abs(bags.index([0]) - bags.index([1])) == 1
        seen.update(*bags)
    assert seen == set(range(19))


def test_pare_reads_a_pair_s_sentences_as_one_passage(run_on):
    rows = [tiny.make_row(text, "ada", "ben", "founded") for text in ("ada set up ben", "today ben , ada founded")]
    rows.append(tiny.make_row("they say that eve never saw gus .", "eve", "gus", "NA"))
    trainer = PareTrainer(run_on(rows))
    model, passages = trainer.model, trainer.processing_class.tokenise(rows)

    def embedded(index):
        inputs = pack(passages, np.array([index]), "inline")
        return model.embed(inputs["input_ids"], inputs["entity_ids"], inputs["marker_slots"])

    def plainly(embeds):
        states = model.encoder(inputs_embeds=embeds[None])[0][0]
        summaries = (model.queries.weight @ states.T).softmax(1) @ states
        return model.verdicts(summaries).diagonal().detach()

    expected = [plainly(embedded(2)), plainly(torch.cat([embedded(0), embedded(1)[1:]]))]
    np.testing.assert_allclose(trainer._bag_logits(passages, [np.array([2]), np.array([0, 1])]), expected, atol=1e-5)


def test_pare_drops_copies_and_stops_at_the_encoder_s_length(run_on):
    long = [tiny.make_row(f"ada founded ben {letter}", "ada", "ben", "founded") for letter in "abcdefghijklmnopqrst"]
    rows = long + [tiny.make_row("eve never saw gus", "eve", "gus", "NA")] * 3
    trainer = PareTrainer(run_on(rows))
    bags = trainer.passage_rows(rows, trainer.processing_class.tokenise(rows), np.random.default_rng(0))
    # 130 positions: an opening token, and 14 sentences of four words, four markers and a separator.
    assert [len(bag) for bag in bags] == [14, 1]


def test_negative_training_lowers_the_other_labels():
    losses = negative_loss(torch.tensor([[3.0, 1], [3, 1], [1, math.exp(50)]]).log(), torch.tensor([0, 1, 0]))
    np.testing.assert_allclose(losses / NEGATIVE_SAMPLES, [-math.log(0.75), -math.log(0.25), 50], rtol=1e-5)


def test_sent_s_filter_by_hand():
    given, scores = zip(
        (1, [0.005, 0.995, 0, 0]),  # Above 0.99, so its class needs half of that.
        (1, [0.1, 0.4, 0.5, 0]),
        (1, [0.1, 0.1, 0.8, 0]),
        (2, [0.2, 0, 0.8, 0]),  # This class needs a quarter.
        (2, [0, 0.75, 0.25, 0]),
        (3, [0.992, 0, 0, 0.008]),  # Not learnt, so left alone until the last filter.
        (3, [0.999, 0, 0, 0.001]),
        strict=True,
    )
    given, scores = np.array(given), np.array(scores)
    assert relabelled(given, scores, 0, last=False).tolist() == [1, 0, 2, 2, 2, 3, 3]
    assert relabelled(given, scores, None, last=True).tolist() == [1, LEFT_OUT, 2, 2, 2, 3, 0]


def test_cleanlab_s_folds_hold_out_whole_sentences(run_on):
    run = run_on(tiny.make_rows(30) * 2)
    folds = folds_of(run)
    assert sorted(np.concatenate([held_out for _, held_out in folds])) == list(range(60))
    for fitted, held_out in folds:
        assert not {run.rows[index]["text"] for index in fitted} & {run.rows[index]["text"] for index in held_out}


def test_info_nce_by_hand():
    anchors, others = torch.tensor([[2.0, 0]]), torch.tensor([[0.0, 3], [5, 0], [-1, 0]])
    loss = info_nce(anchors, torch.tensor([[3.0, 4]]), others, torch.tensor([1]), 0.5)
    assert loss.item() == pytest.approx(math.log(1 + math.exp(1.2) + math.exp(-2)) - 1.2)


def test_cil_s_copies_keep_the_entities_and_mostly_lose_common_words():
    rows = [tiny.make_row(f"they say that ada {'abcdefghij'[n % 10]} ben , {n} .", "ada", "ben") for n in range(300)]
    tokenizer = tiny.make_tokenizer()
    passages = tokenise(rows, tokenizer, 64)
    changed = perturbed(passages, np.random.default_rng(0)).tokens != passages.tokens

    def share(words):
        return changed[np.isin(passages.tokens, tokenizer.convert_tokens_to_ids(words.split()))].mean()

    assert share("[CLS] [SEP] ada ben") == 0
    assert share("they say that") > REPLACED_SHARE > 2 * share("a b c d e")


def test_hiclre_s_positives_by_hand():
    values, gradient = torch.tensor([[1.0, 0], [0, 1]]), torch.tensor([[3.0, 4], [0, -9]])
    np.testing.assert_allclose(positives(values, gradient, torch.zeros(2, 2), 1), [[2.2, 1.6], [0, -1]], rtol=1e-6)
    remembered = torch.tensor([[7.0, 0], [7, 0]])
    np.testing.assert_allclose(positives(values, gradient, remembered, 0.5), [[2.7, 2.1], [0, -1]], rtol=1e-6)


def test_hiclre_leaves_a_lone_sentence_as_it_is(run_on):
    trainer, sentences = HiclreTrainer(run_on(tiny.make_rows(20))), torch.randn(1, 3, 64)
    bag = trainer.recontextualised(sentences, torch.tensor([[True, False, False]]), torch.tensor([1]))
    np.testing.assert_allclose(bag.detach(), sentences[:, 0], atol=1e-6)


def test_cosine_s_loss_by_hand():
    teacher = torch.tensor([[1.0, 0], [1, 0], [0, 1], [0.5, 0.5]])  # The last row is too unsure to count.
    vectors = torch.tensor([[0.0], [0.5], [0.75], [99]])
    logits = torch.tensor([[4.0, 1], [4, 1], [1, 4], [1, 99]]).log()
    contrast = (0.5**2 + 0.25**2 + 0.75**2) / 2 / 3
    expected = -math.log(0.8) + CONFIDENCE_PENALTY * math.log(0.5 / 0.4) + contrast
    assert self_training_loss(logits, vectors, teacher).item() == pytest.approx(expected)


def voted(row, *votes):
    return row | {"votes": [{"source": source, "label": label} for source, label in votes]}


def test_majority_vote_by_hand(run_on):
    row = tiny.make_row("ada set up ben", "ada", "ben", "y")
    rows = [voted(row, ("a", "y"), ("b", "x"), ("c", "x")), voted(row, ("a", "x"), ("a", "y")), row]
    run = run_on(rows)
    assert vote_matrix(run).tolist() == [[1, 0, 0, ABSTAIN], [0, ABSTAIN, ABSTAIN, 1], [ABSTAIN] * 4]
    assert majority_vote(run).tolist() == [0, 1, 1]
    with pytest.raises(SSLREError, match="no votes"):
        systems.train("majority-vote", run_on(tiny.make_rows(20)))


def test_snorkel_trusts_the_better_voters(run_on):
    rows, random = tiny.make_rows(600), np.random.default_rng(0)
    labels, accuracies = sorted(tiny.PHRASES), {"a": 0.95, "b": 0.9, "c": 0.2, "d": 0.2, "e": 0.2}

    def votes(gold):
        return [(name, gold if random.random() < p else random.choice(labels)) for name, p in accuracies.items()]

    run = run_on([voted(row | {"relation": "NA"}, *votes(row["gold"])) for row in rows])
    gold = np.searchsorted(labels, [row["gold"] for row in rows])
    assert (snorkel(run) == gold).mean() > (majority_vote(run) == gold).mean() + 0.03


def test_checked_rows_are_trained_alone_or_among_the_unflagged(run_on):
    run = run_on([tiny.make_row(f"ada {n} ben", "ada", "ben", label) for n, label in enumerate("xyxy")], max_steps=1)
    checked = [run.rows[0] | {"row": 0, "relation": "NA"}, run.rows[1] | {"row": 1}]
    assert train_alone(run, checked).targets.tolist() == [0, 2, LEFT_OUT, LEFT_OUT]
    assert train_corrected(run, checked, np.array([True, False, True, False])).targets.tolist() == [0, 2, LEFT_OUT, 2]
