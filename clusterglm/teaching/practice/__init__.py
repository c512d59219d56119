"""Fresh practice problems. Their numbers are drawn so that the answers come out by hand.

A topic is a function from a random generator to a `Problem`. It writes each part's working, and
the working's last result is the part's answer, so the two cannot disagree.
"""

import random
import re
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

from clusterglm.errors import ClusterGLMError, listing
from clusterglm.teaching.practice import clustering, insurance, linear, logistic
from clusterglm.teaching.practice.problem import Problem


class Topic(NamedTuple):
    write: Callable[[random.Random], Problem]
    about: str
    other_words: str  # that ask for it


TOPICS = {
    "means": Topic(linear.means, "group means", "mean average averages lm linear"),
    "odds": Topic(
        logistic.odds, "log odds and odds ratios", "logit logistic probability probabilities"
    ),
    "ids": Topic(linear.ids, "numeric IDs against a factor", "id numeric label labels factor"),
    "separation": Topic(logistic.separation, "empty and separated groups", "separated empty"),
    "anova": Topic(linear.anova, "sums of squares, F and Tukey's method", "variance squares tukey"),
    "deviance": Topic(logistic.deviance, "the deviance test and AIC", "likelihood aic"),
    "rates": Topic(insurance.rates, "Poisson rates with exposure", "rate poisson exposure offset"),
    "kmeans": Topic(clustering.kmeans, "a round of k-means", ""),
    "hclust": Topic(clustering.hclust, "hierarchical merges", "hierarchical linkage dendrogram"),
    "tree": Topic(clustering.tree, "a tree's best split", "trees cart split"),
    "credibility": Topic(
        insurance.credibility, "Bühlmann's credibility", "buhlmann bühlmann mixed"
    ),
}


def practice(topic: str, seed: int = 0) -> Problem:
    """A practice problem with hand-friendly numbers.

    Parameters
    ----------
    topic : str
        "means", "odds", "ids", "separation", "anova", "deviance", "rates", "kmeans", "hclust",
        "tree" or "credibility". Such spellings as "odds ratios" or "k-means" are understood.
    seed : int
        The same seed gives the same problem.

    Returns
    -------
    Problem
        With `data`, `solution()`, `answers`, `marks` and `mark(answers)`. It exports as a `Table`
        does.

    Examples
    --------
    >>> problem = cg.practice("ids", seed=3)
    >>> problem.data["cluster"].tolist()
    [1, 1, 2, 2, 3, 3]
    >>> "IDs are labels, not a scale" in problem.solution().to_text()
    True
    """
    check_seed(seed)
    return TOPICS[topic_called(topic)].write(random.Random(str(seed)))


def check_seed(seed: Any) -> None:
    if not isinstance(seed, Integral):
        raise ClusterGLMError(f"seed={seed!r} is not a whole number. Give one such as seed=7.")


def topic_called(words: Any) -> str:
    text = re.sub(r"\bk[-_ ]means", "kmeans", words.lower()) if isinstance(words, str) else ""
    said = set(re.findall("[a-zü]+", text))
    matches = [name for name, topic in TOPICS.items() if said & {name, *topic.other_words.split()}]
    if len(matches) != 1:
        topics = listing(TOPICS, most=len(TOPICS))
        raise ClusterGLMError(f"{words!r} does not name one topic. The topics are {topics}.")
    return matches[0]
