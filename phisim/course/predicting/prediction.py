"""One asking of a question: the answers given so far, and what may be shown."""

import html
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, Self

from phisim._support import optional, words
from phisim._support.arguments import flag, one_of
from phisim._support.display import show
from phisim.course.predicting.questions import (
    Answer,
    Question,
    as_answer,
    lessons_questions,
    spelled,
)
from phisim.errors import Error, PreconditionNotMet

_CHANGED = "The lesson's explanation is left out, since it is for the cell as it was written."


def predict(
    question: str | Question, outcome: Any, *evidence: Any, guess: Any = None, hold: bool = False
) -> "Prediction":
    """Ask a question, and give `outcome` and the evidence only once there is an answer.

    `question` is the name of one of the lessons', or a `Question`. Evidence is text, an error, or
    anything that `ps.show` takes. A notebook shows a box for the answer; `guess` gives it in code.
    With `hold=True`, answers are counted as votes, and nothing is given until `reveal()`.

    >>> vote = predict(Question("How many pieces?"), len(ps.empty(9).chunk(4)), hold=True)
    >>> vote.answer(4).answer(3).answer(4)
    Predict: How many pieces?
    3 votes: 2 for "4"; 1 for "3".
    >>> vote.reveal().is_right
    False
    """
    if not isinstance(question, Question):
        question = lessons_questions()[one_of(question, "The question", lessons_questions())]
    prediction = Prediction(question, as_answer(outcome), evidence, flag(hold, "hold"))
    return prediction if guess is None else prediction.answer(guess)


def error_from(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> Error | None:
    """Make a call, and return the ps.Error that it raises, or None if it raises none.

    >>> error_from(ps.empty, 3) is None, type(error_from(ps.empty, -3)).__name__
    (True, 'InvalidArgument')
    """
    try:
        call(*arguments, **keywords)
    except Error as error:
        return error.with_traceback(None)  # Its frames would keep the call's tensors alive.
    return None


class Prediction:
    def __init__(
        self, question: Question, outcome: Answer, evidence: tuple[Any, ...], is_held: bool
    ) -> None:
        self.question, self.is_held, self.is_revealed = question, is_held, False
        self.votes: Counter[Answer] = Counter()
        self.choices = question.choices_for(outcome)
        self._outcome = outcome
        # Now, since later cells may change the tensors before the student has answered.
        self._texts = [str(each) for each in evidence if isinstance(each, str | Error)]
        pictured = [each for each in evidence if _has_picture(each)]
        self._view = show(pictured[0]) if pictured else None

    def answer(self, guess: Any) -> Self:
        if self.is_revealed:
            raise PreconditionNotMet("The outcome is known. Run the cell again to answer anew.")
        self.votes[self.question.read(guess, self._outcome)] += 1
        return self if self.is_held else self.reveal()

    def reveal(self) -> Self:
        if not (self.votes or self.is_held):
            raise PreconditionNotMet("Commit to an answer first.")
        self.is_revealed = True
        return self

    @property
    def is_right(self) -> bool | None:
        """Whether the commonest answer was right. None while there is none, or it is held back."""
        if not (self.is_revealed and self.votes):
            return None
        return self.question.agrees(self.votes.most_common(1)[0][0], self._outcome)

    @property
    def view(self) -> Any:
        return self._view if self.is_revealed else None

    def tally(self) -> str:
        if not (self.is_held or self.votes.total() > 1):
            return ""
        counts = [f'{count} for "{spelled(guess)}"' for guess, count in self.votes.most_common()]
        return f"{words.count(self.votes.total(), 'vote')}{': ' * bool(counts)}{'; '.join(counts)}."

    def _explanation(self) -> list[str]:
        question, outcome = self.question, self._outcome
        unit = f" {question.unit}" * bool(question.unit)
        verdict = f"The outcome: {spelled(outcome)}{unit}."
        if self.votes and not self.tally():
            (guess,) = self.votes
            nearness = ", which is close enough" * bool(self.is_right)
            said = f" You said {spelled(guess)}{nearness}."
            verdict += " You were right." if guess == outcome else said
        if question.answer is not None and not question.agrees(as_answer(question.answer), outcome):
            return [verdict, _CHANGED]
        return list(filter(None, [verdict, *self._remarks(), question.why]))

    def _remarks(self) -> list[str]:
        """One on each answer that missed. After a vote, each says which answers it is about."""
        question, outcome, is_vote = self.question, self._outcome, bool(self.tally())
        about: dict[str, list[str]] = defaultdict(list)
        for guess in self.votes:
            if not question.agrees(guess, outcome):
                about[question.word_on(guess, outcome)].append(f'"{spelled(guess)}"')
            elif guess != outcome and is_vote:
                about["That is close enough."].append(f'"{spelled(guess)}"')
        return [
            f"For {words.listing(guesses)}: " * is_vote + remark
            for remark, guesses in about.items()
            if remark
        ]

    def _explanation_as_html(self) -> str:
        verdict, *rest = map(as_html, self._explanation())
        paragraphs = [f"<p>{each}</p>" for each in (f"<b>{verdict}</b>", *rest)]
        wraps = 'style="white-space: pre-wrap; word-break: normal; overflow-wrap: anywhere"'
        return "".join(
            [*paragraphs, *(f"<pre {wraps}>{html.escape(t)}</pre>" for t in self._texts)]
        )

    def ask_as_html(self) -> str:
        return f"<b>Predict:</b> {as_html(self.question.ask)}"

    def outcome_as_html(self) -> str:
        return self._explanation_as_html() if self.is_revealed else ""

    def __repr__(self) -> str:
        lines = [f"Predict: {self.question.ask}", self.tally()]
        lines += [*self._explanation(), *self._texts] * self.is_revealed
        return "\n".join(filter(None, lines))

    def _page(self, has_reader_only: bool) -> str:
        """The output where there is no widget. A reader with no kernel gets the outcome folded."""
        choices = f" ({'; '.join(self.choices)})" * bool(self.choices)
        page = f"<p>{self.ask_as_html()}{html.escape(choices)}</p>"
        if not self.is_revealed and (self.is_held or not has_reader_only):
            return page
        outcome = self._explanation_as_html()
        if self._view and (still := self._view.still()):
            about = html.escape(repr(self._view))
            outcome += f'<img alt="{about}" src="data:image/png;base64,{still}">'
        fold = "<details><summary>Decide on your answer, and then open this.</summary>{}</details>"
        return page + (outcome if self.is_revealed else fold.format(outcome))

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        from phisim.views.view import STILL_KEY, someone_is_watching

        is_live = someone_is_watching() and optional.has("anywidget")
        data = {"text/plain": repr(self), "text/html": self._page(has_reader_only=not is_live)}
        if is_live:
            from phisim.course.predicting.widget import PredictionWidget

            live: Any = PredictionWidget(self)._repr_mimebundle_(**options)
            data = live[0] | data
        return data, {STILL_KEY: "Run this cell again to answer."}


def _has_picture(evidence: Any) -> bool:
    if isinstance(evidence, Error):
        return evidence.evidence is not None
    return not isinstance(evidence, str | None)


def as_html(text: str) -> str:
    """Only backticks are markup."""
    pieces = html.escape(text).split("`")
    return "".join(f"<code>{each}</code>" if k % 2 else each for k, each in enumerate(pieces))
