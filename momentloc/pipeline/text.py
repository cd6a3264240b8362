"""The text stage: embed the queries, unless the store already has just these."""

import logging
import shutil
from collections import Counter
from collections.abc import Sequence

from momentloc import files
from momentloc.datasets import Query
from momentloc.extractors import words
from momentloc.progress import counted, some
from momentloc.store.shards import ENCODER, QUERIES, write_queries
from momentloc.store.writer import Writer
from momentloc.training.run import Run

log = logging.getLogger(__name__)


def run(queries: Sequence[Query], source: str | Run, writer: Writer) -> None:
    """`source` is what `--words` names, or a run whose encoder is to be used."""
    identity = source.recipe.words_sha256 if isinstance(source, Run) else words.identify(source)
    folder = f"text-{files.fingerprint([identity, [vars(query) for query in queries]])}"
    if folder == writer.manifest.text:
        return
    sentences = [query.sentence for query in queries]
    if isinstance(source, Run):
        encoder, name, sha256 = words.open_saved(source.path / ENCODER), source.recipe.words, identity
    else:
        encoder, name, sha256 = words.open_source(source, identity, sentences)
    vectors, rows = encoder.embed(sentences)
    try:
        encoder.save(writer.path / folder / ENCODER)
        write_queries(writer.path / folder / QUERIES, queries, vectors, rows)
    except BaseException:
        shutil.rmtree(writer.path / folder, ignore_errors=True)
        raise
    tokens = [token for sentence in sentences for token in encoder.tokens(sentence)]
    unknown = Counter(token for token, known in tokens if not known)
    share = writer.manifest.unknown_word_share = unknown.total() / max(len(tokens), 1)
    examples = f" ({some([word for word, _ in unknown.most_common()])})" if unknown else ""
    log.info(
        "Embedded %s with %s; %.2f%% of words are unknown%s",
        counted(len(queries), "query"),
        name,
        100 * share,
        examples,
    )
    writer.set_text(folder, tokenizer=encoder.tokenizer, words=name, words_sha256=sha256, word_dim=vectors.shape[1])
