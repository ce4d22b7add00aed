from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from azr.graders.math import MathGrader
from azr.graders.math_answers import last_boxes, read_math
from azr.graders.questions import math_judge

RIGHT = [
    # bare LaTeX and bare equations
    (r"\frac{\sqrt{3}}{2}", r"\dfrac{\sqrt3}{2}"),
    (r"2\pi", r"\pi \cdot 2"),
    ("y = 2x + 3", "y=3+2x"),
    ("x^2+2x+1", "(x+1)^2"),
    (r"\left( 3, \frac{\pi}{2} \right)", r"(3, \pi/2)"),
    (r"\text{Evelyn}", "Evelyn"),
    ("5", "x = 5"),
    ("8", "2**3"),
    # Markdown and prose
    ("42", "The answer is **42**."),
    (r"\frac{1}{2}", r"**Final Answer:** $\frac12$"),
    ("7", "`7`"),
    (r"3\sqrt{2}", r"So the answer is __3\sqrt{2}__. Hope that helps with question 5."),
    ("18", "She sells 9 eggs at $2 each, so she makes $18 every day."),
    ("18", "9 * 2 = 18\n#### 18"),
    ("1200", "The answer is 1,200 dollars."),
    # boxes
    ("5", r"So \boxed{5}. Again, \boxed{5}"),
    ("5", r"\boxed{5} \boxed{5}"),
    ("5", r"At first I got \boxed{4}, but it is \boxed{5}"),
    ("5", r"\boxed{\boxed{5}}"),
    ("5", r"It is \boxed{5}, written in \boxed{} as asked"),
    ("1, 3", r"$\boxed{3}$ and $\boxed{1}$"),
    ("5", r"\boxed{4}</think> <answer>5</answer>"),
    ("025", r"\boxed{25}"),
    ("10{,}000", r"\boxed{10000}"),
    (r"\frac{1}{3}", "0.333333"),
    # tiny and huge
    ("1e-9", r"\frac{1}{10^9}"),
    ("0.00000025", r"2.5 \times 10^{-7}"),
    ("4.5e33", r"\boxed{4.5 \times 10^{33}}"),
    # units, percentages, Unicode and words
    ("5", r"\boxed{5 m}"),
    ("5", r"\boxed{5cm}"),
    (r"5 \text{ m}", "5 meters"),
    (r"864 \mbox{ inches}^2", r"\boxed{864 \text{ square inches}}"),
    ("60", r"\boxed{60 \text{ km/h}}"),
    ("20", r"\boxed{20^\circ\text{C}}"),
    ("18", "€18"),
    ("0.35", r"\boxed{35\%}"),
    (r"10\%, 20\%", "20%, 10%"),
    (r"33\frac{1}{3}\%", r"\boxed{\frac{1}{3}}"),
    (r"2\pi r^2", "2πr²"),
    (r"\frac{3}{2}", "1½"),
    (r"\frac{3}{2}", "1 1/2"),
    (r"\sqrt{x+1}", "√(x+1)"),
    (r"x \le -2", "x ≤ \u22122"),
    (r"\frac{1}{3}", r"0.\overline{3}"),
    (r"\sqrt{2}", r"\boxed{\sqrt{2} \approx 1.41}"),
    ("2500000", "It costs $2.5 million."),
    ("1234567", "1\u202f234\u202f567"),
    ("xy", "yx"),
    ("abc", r"a \cdot b \cdot c"),
    (r"\text{east}", "The answer is East."),
    ("5", r"\boxed{\text{five}}"),
    ("52_8", r"\boxed{52}"),
    ("4:30 \\text{ p.m.}", "4:30 PM"),
    ("1, 2, \\ldots, n", "1,2,...,n"),
    ("12", r"\boxed{\textbf{(C)}\ 12}"),
    ("36", r"\boxed{6 \cdot 6 = 36}"),
    ("36", "It is 36, not 35."),
    ("36", "The answer is:\n\n$$\n36\n$$\n\nThat took 2 steps."),
    ("36", "#### 1. Count the rows\nThere are 6.\n#### 2. Multiply\nThat gives 36."),
    ("1, 3", "The solutions are 1 and 3."),
    # names, working and rounding
    (r"\theta \approx 0.64", "0.64"),
    (r"\sqrt{2} \approx 1.41", r"\boxed{1.41}"),
    ("7.07", r"\boxed{d = 5\sqrt{2} \text{ cm} \approx 7.07 \text{ cm}}"),
    (r"\pi", r"\boxed{\pi \approx 3.14}"),
    ("3", r"\boxed{\approx 3}"),
    (r"4\pi", r"\boxed{A = \pi r^2 = 4\pi}"),
    ("2x", r"\boxed{\frac{dy}{dx} = 2x}"),
    ("x-1", r"\boxed{f^{-1}(x) = x - 1}"),
    ("30", r"\boxed{\angle ABC = 30^\circ}"),
    ("6", r"\boxed{|AB| = 6}"),
    ("2", r"\boxed{\sigma^2 = 2}"),
    ("18", "She makes 9 x 2 = 18 dollars."),
    ("7", r"\boxed{a + b = 3 + 4 = 7}"),
    (r"v_{\max} = 3", r"\boxed{v = 3}"),
    ("y = 2x + 3", r"\boxed{2x - y + 3 = 0}"),
    ("x + y = 5", r"\boxed{y + x = 5}"),
    # products, ratios and upright letters
    ("-6", r"\boxed{-2(3)}"),
    ("1", r"\boxed{2\left(\frac{1}{2}\right)}"),
    ("-2.5", r"\boxed{-2\frac12}"),
    ("1:2:3", r"\boxed{2 : 4 : 6}"),
    ("e^{ix}", r"\boxed{\mathrm{e}^{x\mathrm{i}}}"),
    # lists and sets of numbers
    ("a=1, b=4", r"\boxed{(1, 4)}"),
    ("(1, 2)", r"\boxed{y = 2, x = 1}"),
    ("a=1, b=4", r"\boxed{(b, a) = (4, 1)}"),
    ("1, 4", r"\boxed{x_1 = 4, x_2 = 1}"),
    ("1, 1, 2", r"\boxed{2, 1, 1}"),
    (r"\{1, 3\}", r"\boxed{x = 3 \text{ or } x = 1}"),
    ("(1, 2), (3, 4)", r"\boxed{\{(3, 4), (1, 2)\}}"),
    (r"\frac{1+\sqrt5}{2}, \frac{1-\sqrt5}{2}", r"\boxed{x = \frac{1 \pm \sqrt{5}}{2}}"),
    ("0.5", r"\boxed{\frac12 \text{ or } 0.5}"),
    ("1200, 3400", r"\boxed{1,200 \text{ and } 3,400}"),
    (r"x \in (1, 3]", r"\boxed{x > 1 \text{ and } x \le 3}"),
    (r"(-\infty, 2) \cup (2, \infty)", r"\boxed{\{x \in \mathbb{R} : x \neq 2\}}"),
    (r"(-\infty, \infty)", r"\boxed{\mathbb{R}}"),
    (r"\begin{pmatrix} 2 \\ 4 \end{pmatrix}", r"\boxed{2\begin{pmatrix} 1 \\ 2 \end{pmatrix}}"),
    ("AC", r"\boxed{(C) \text{ and } (A)}"),
    # parts of a unit
    (r"5 \text{ km east}", "5 kilometers"),
    (r"20^\circ C", r"\boxed{20 \text{ degrees Celsius}}"),
    (r"3 \text{ m/s}^2", r"\boxed{3\,\mathrm{m\,s^{-2}}}"),
    (r"60 \text{ mph}", "60 miles per hour"),
    ("120000", "答案是12万。"),
    # a later remark leaves the box standing
    ("5", r"\boxed{5}. So the answer is 2 more than 3."),
]
WRONG = [
    ("no", "on"),
    ("5", "-5"),
    ("2 m", "2"),
    ("2", "2x"),
    ("2", r"\boxed{2 \text{ pi}}"),
    ("2", r"\boxed{2\mathrm{i}}"),
    ("5", r"\boxed{5 \text{ or more}}"),
    (r"5 \text{ cm}", r"5 \text{ km}"),
    ("x", "X"),
    (r"35\%", r"0.35\%"),
    ("35", r"3500\%x"),
    ("36", r"\boxed{35=36}"),
    ("36", "It is not 36"),
    ("36", "The answer isn't 36."),
    ("36", "It could be 35 or 36."),
    ("35", "The answer is 35 or 36."),
    ("A", "The answer is (A) or (B)."),
    ("A", r"\boxed{A, B}"),
    ("24", "1 23"),
    ("23", "1 23"),
    (r"\sqrt{3}", "3"),
    ("3", r"\sqrt{3}"),
    ("2", r"2\pi"),
    ("y = 2x + 3", "y = 5x + 3"),
    ("y = 2x + 3", "3"),
    ("4", r"At first I got \boxed{4}, but it is \boxed{5}"),
    ("5", r"\boxed{4} or \boxed{5}"),
    ("1, 3", r"\boxed{3}"),
    ("0.0000001", "0.0000002"),
    ("0", "0.0000001"),
    ("1e-9", "0"),
    (r"\frac{1}{2^{99}}", r"\frac{1}{2^{98}}"),
    (r"2^{-99}", r"2^{-98}"),
    ("(1, 0.0000001)", "(1, 0.0000003)"),
    ("4.5e33", "4.5e32"),
    ("5", "I do not know"),
    ("7", r"\boxed{5 \approx 7}"),
    (r"\frac{1}{3} \approx 0.3", r"\boxed{\frac{2}{7} \approx 0.3}"),
    ("5", r"\boxed{x + y = 5}"),
    ("0", r"\boxed{x(x - 1) = 0}"),
    ("4", r"\boxed{x^2 = 4}"),
    ("5", r"\boxed{x = 5, y = 5}"),
    ("36", r"\boxed{x = 35 = 36}"),
    ("2.5", r"\boxed{2\left(\frac{1}{2}\right)}"),
    ("1:2:3", r"\boxed{0:0:0}"),
    ("1:2:3", r"\boxed{\frac{1}{6}}"),
    ("a=1, b=4", r"\boxed{4, 1}"),
    ("(1, 3)", r"\boxed{\{1, 3\}}"),
    ("[1, 3)", r"\boxed{[1, 3]}"),
    ("1, 1, 2", r"\boxed{1, 2}"),
    ("(-2, 2)", r"\boxed{x^2 < 4}"),
    ("x > 3", r"\boxed{y > 3}"),
    ("x > 3", r"\boxed{x \ge 3}"),
    ("(1, 3)", r"\boxed{x > 1 \text{ or } x < 3}"),
    ("ABD", r"\boxed{A, B}"),
    ("(a) 5, (b) 7", r"\boxed{(a) 5, (b) 8}"),
    (r"5 \text{ MPa}", r"\boxed{5 \text{ GPa}}"),
    (r"5 \text{ m/s}", r"\boxed{5 \text{ meters per minute}}"),
    (r"4 \text{ milligrams}", "4 kg"),
    ("12", r"\boxed{12万}"),
    ("5", "We get \\boxed{5} for a, so the sum is 13.\nAnswer: 13"),
]


@pytest.mark.parametrize(("gold", "response"), RIGHT)
def test_right_answers(graders, gold, response):
    assert math_judge([gold])(response, graders) is True


@pytest.mark.parametrize(("gold", "response"), WRONG)
def test_wrong_answers(graders, gold, response):
    assert not math_judge([gold])(response, graders)


def test_a_tolerance_is_honoured(graders):
    assert [graders.math.equal("3.14", "3.2", tolerance) for tolerance in (0, 0.1)] == [False, True]


@pytest.mark.slow
def test_an_endless_answer_is_wrong_and_other_threads_go_on():
    answers = ["9^{9^{9^{9}}}", "1+1", "3", "4/2"]
    with closing(MathGrader(cpu_seconds=0.5)) as grader, ThreadPoolExecutor(4) as threads:
        verdicts = list(threads.map(lambda answer: grader.equal("2", answer), answers))
    assert verdicts == [False, True, False, True]


@given(st.lists(st.integers(-9, 9), min_size=2, max_size=4), st.randoms())
def test_a_list_may_be_in_any_order_and_a_tuple_may_not(graders, numbers, random):
    shuffled = random.sample(numbers, len(numbers))
    gold, answer = (", ".join(map(str, values)) for values in (numbers, shuffled))
    assert graders.math.equal(gold, answer)
    assert not graders.math.equal(gold, f"{answer}, {shuffled[0]}")
    assert graders.math.equal(f"({gold})", f"({answer})") == (numbers == shuffled)


BALANCED = st.recursive(
    st.text("0123456789x+", min_size=1, max_size=4),
    lambda inner: st.tuples(inner, inner).map(lambda p: rf"\frac{{{p[0]}}}{{{p[1]}}}\}}"),
)


@given(BALANCED, st.text(max_size=30))
def test_the_last_box_is_found_whatever_precedes_it(content, before):
    assert last_boxes(rf"{before.replace('box', '')} so \boxed{{{content}}}.") == content


@given(st.text(r"\boxed{}$*_ `#1answer:", max_size=60))
def test_any_text_gives_an_answer_or_none(text):
    assert read_math(text) != ""
