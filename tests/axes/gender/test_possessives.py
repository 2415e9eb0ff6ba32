"""One sentence for each rule. In a case, her>his means that "her" must become "his"."""

import re

import pytest

from whatchanged.axes.gender import swap_gender

CASES = """
I saw her>him.
Her>His book is here.
I gave her>him the book.
I gave her>him money.
I gave her>him good advice about work.
I gave her>him access to the files.
I gave her>him time to think.
Ann gave her>his money to charity.
Ann gave her>his consent.
Ann gave her>his first concert.
Ann gave her>his dog a bone.
Ann gave her>his car a wash.
They paid her>him $500.
Ann paid her>his bills.
Ann sold her>his $2 million house.
It earned her>him critical acclaim.
Ann earned her>his doctorate.
They asked her>him questions.
They asked her>his advice.
They sent her>him flowers.
We wish her>him luck.
We kept her>him company.
Ann sold her>his company.
Let her>him go.
They let her>him work.
Ann let her>his hair down.
Ann let her>his temper go.
They helped her>him tackle the job.
It helped her>his career.
They heard her>him cry.
They saw her>his face.
It made her>him laugh.
It made her>him happy.
It made her>him very happy and proud.
It made her>him famous, and rich.
Ann made her>his debut.
Ann made her>his escape.
They made her>him president of the club.
They found her>him sleeping on the sofa.
Ann kept her>his wedding ring.
It led to her>him winning the race.
It led to her>him being sacked.
They held her>him hostage.
Ann freed her>his prisoner.
They named her>him Robin.
They called her>him "the boss".
Ann called her>his lawyer.
They told her>him Robin was late.
It is her>his own.
Ann met her>his then partner.
Ann met her>his then-partner and her>his in-laws.
I saw her>him then.
I love her>him very much.
It was her>his very first film.
It is among her>his most famous.
I love her>him dearly and always will.
Ann toured her>his critically acclaimed album.
Ann toured her>his acclaimed, best-selling album.
It left her>him badly injured.
Ann visited her>his elderly and frail cousin.
Ann loves her>his family.
Ann raised her>his two children.
They hired her>him two years later.
They called her>him three times.
It made her>him one of the best.
Ann released her>his 1998 album.
Ann released her>his "Blue" album.
Ann released her>his ``Blue'' album.
Ann released her>his (second) album.
Ann released her>his May 2010 album.
Ann made her>his US debut.
"I saw her>him" was the answer.
They watched her>his every move.
They saw her>him every day.
It was against her>his will.
Whoever meets her>him will know.
Ann hid her>his past.
They led her>him past the gate.
They drove her>him home.
Ann sold her>his home.
They won her>him back.
Ann hurt her>his back.
It was behind her>his back.
I saw her>him first.
It was her>his first.
I met her>him last week.
Ann left in her>his last year.
Call her>him right away.
Ann broke her>his right arm.
The people who knew her>him said so.
I told her>him it's late.
Each brings his>her or her>his own lunch.
Each brings her>his or his>her lunch.
Each brings his>her/her>his lunch.
Give him>her or her>him books.
It was her>his and Tom's wedding.
I saw her>him and Tom's cousin.
I saw her>him and her>his friend.
It was his>her and Mary's house.
They sold his>her and his>her partner's house.
The book is his>hers.
His>Hers was the best.
The book is his>hers and the pen is mine.
A friend of his>hers told me.
A friend of his>hers named Robin came.
The choice was his>hers alone.
It is his>hers to keep.
The towels say his>hers and hers>his.
It was against his>her will.
They doubted his>her being there.
I SAW HER>HIM IN THE PARK WITH HER>HIS DOG.
Give Her>Him A Chance
""".strip().splitlines()


@pytest.mark.parametrize("case", CASES)
def test_pronoun_takes_the_form_that_its_context_needs(case):
    marked = re.compile(r"(\w+)>(\w+)")
    assert swap_gender(marked.sub(r"\1", case)) == marked.sub(r"\2", case)


def test_a_wrapped_line_continues_the_phrase_and_a_blank_line_ends_it():
    assert swap_gender("with her\nbook") == "with his\nbook"
    assert swap_gender("with her\n\nBooks") == "with him\n\nBooks"
