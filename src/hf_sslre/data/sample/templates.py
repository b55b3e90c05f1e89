"""The wording of the synthetic corpus. P and Q stand for people, C and D for companies, L and M for places."""

DESCRIPTIONS = {
    "born_in": "{head} was born in {tail}.",
    "lives_in": "{head} lives in {tail}.",
    "works_for": "{head} works for {tail}.",
    "founded": "{head} founded {tail}.",
    "based_in": "{head} is based in {tail}.",
}

RULES = [
    "name,label,pattern",
    "born,born_in,{head} * born in {tail}",
    "native,born_in,{head} * native of {tail}",
    "lives,lives_in,{head} * live* * in {tail}",
    "works,works_for,{head} * work* for|at {tail}",
    "founded,founded,{head} * founded|started {tail}",
    "based,based_in,{head} * based|headquarter* in {tail}",
    "visit,NA,{head} visited * {tail}",
]

# From the facts that a sentence states to ways of stating them. The last of each list is kept for the test rows.
STATEMENTS = {
    "P born_in L": [
        "{P} was born in {L}.",
        "{P} was born in {L} in {year}.",
        "Born in {L}, {P} left school early.",
        "{L} is the birthplace of {P}.",
        "{P}, a native of {L}, won the prize.",
        "The painter {P} was born on a farm in {L}.",
        "Records show that {P} was born in the town of {L}.",
    ],
    "P lives_in L": [
        "{P} lives in {L}.",
        "{P} has lived in {L} since {year}.",
        "{P}, a resident of {L}, wrote to complain.",
        "These days {P} makes a home in {L}.",
        "{L} has been home to {P} for years.",
        "{P} now lives quietly in {L} with two dogs.",
        "Friends say that {P} still lives in central {L}.",
    ],
    "P works_for C": [
        "{P} works for {C}.",
        "{P} has worked at {C} since {year}.",
        "{C} employs {P} as {job}.",
        "{P}, {job} at {C}, declined to comment.",
        "{C} hired {P} in {year}.",
        "{P} is on the staff of {C}.",
        "For ten years {P} has been {job} at {C}.",
    ],
    "P founded C": [
        "{P} founded {C} in {year}.",
        "{C} was founded by {P}.",
        "{P}, the founder of {C}, retired on {day}.",
        "{P} started {C} in a garage.",
        "{C} was set up by {P} in {year}.",
        "{P} established {C} with a small loan.",
        "It was {P} who founded and named {C}.",
    ],
    "C based_in L": [
        "{C} is based in {L}.",
        "{C} has its headquarters in {L}.",
        "{C}, based in {L}, reported a profit.",
        "The head office of {C} is in {L}.",
        "{C} is headquartered in {L}.",
        "{L} is the seat of {C}.",
        "Since {year} the headquarters of {C} have been in {L}.",
    ],
    "P born_in L, P lives_in M": [
        "{P} was born in {L} and lives in {M}.",
        "A resident of {M}, {P} was born in {L}.",
        "Born in {L}, {P} now lives in {M}.",
    ],
    "P works_for C, C based_in L": [
        "{P} works for {C}, which is based in {L}.",
        "{C}, headquartered in {L}, employs {P}.",
        "{P} is {job} at {C}, a firm based in {L}.",
    ],
    "P founded C, P works_for D": [
        "{P} founded {C} but now works for {D}.",
        "{D} hired {P}, the founder of {C}.",
        "{P}, who started {C}, works at {D}.",
    ],
    "Q born_in L": [
        "{P} interviewed {Q}, who was born in {L}.",
        "{Q}, a native of {L}, thanked {P}.",
        "{P} met {Q}, a poet born in {L}.",
    ],
}

# These state no relation, even when the knowledge base has one for the pair.
ASIDES = [
    [
        "{P} visited {L} on {day}.",
        "{P} gave a speech about {L}.",
        "{P} flew over {L} at night.",
        "A photograph shows {P} at a fair in {L}.",
        "The mayor of {L} praised {P}.",
        "{P} wrote a song about {L}.",
        "On {day} {P} visited a museum in {L}.",
    ],
    [
        "{P} criticised {C} on {day}.",
        "{P} bought a lamp from {C}.",
        "{C} was sued by {P} in {year}.",
        "Reporters asked {P} about {C}.",
        "{P} read an article on {C}.",
        "{P} criticised the prices at {C}.",
    ],
    [
        "{C} sent a shipment to {L}.",
        "{C} ran an advert in {L}.",
        "Shoppers in {L} complained about {C}.",
        "A lorry from {C} broke down near {L}.",
        "{C} sent two lorries to {L} on {day}.",
    ],
]

FILLERS = {
    "year": [str(year) for year in range(1961, 2010)],
    "day": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"],
    "job": ["an engineer", "a designer", "an accountant", "a chemist", "a lawyer", "a manager"],
}

NAME_PARTS = {
    "person": (
        ["Ada ", "Bram ", "Cora ", "Dev ", "Elin ", "Farid ", "Gita ", "Hugo ", "Ines ", "Jonas ", "Kira ", "Leon "],
        ["Ash", "Brack", "Quill", "Dunn", "Fenn", "Hask", "Marl", "Oak", "Pell", "Thorn"],
        ["ard", "wick", "ery", "ow"],
    ),
    "company": (
        ["Vel", "Zan", "Lum", "Orb", "Nex", "Tarn", "Quon", "Hel"],
        ["ora ", "ivo ", "antix ", "exa "],
        ["Systems", "Foods", "Motors", "Labs", "Textiles"],
    ),
    "place": (
        ["Tar", "Mel", "Os", "Brin", "Cal", "Dor", "Ev", "Kes", "Nor", "Ul"],
        ["ve", "li", "ra", "mo"],
        ["ford", "mouth", "stad", "bury"],
    ),
}
