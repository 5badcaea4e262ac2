"""The requests that /docs offers. The houses are made up."""

import csv

CSV = """\
area,rooms,city,price
58,2,Paris,379000
39,1,Lyon,186000
79,3,Lille,239000
35,1,Paris,355000
96,3,Lyon,353000
61,2,Lille,176000
31,2,Paris,324000
52,1,Lyon,211000
65,3,Lille,211000
75,2,Paris,399000
105,4,Lyon,369000
59,2,Lille,199000
39,2,Paris,347000
66,2,Lyon,244000
65,3,Lille,231000
93,3,Paris,456000
82,3,Lyon,308000
67,2,Lille,216000
"""

_ROWS = [
    {column: int(cell) if cell.isdigit() else cell for column, cell in row.items()}
    for row in csv.DictReader(CSV.splitlines())
]

REQUESTS = {
    "House prices": {"name": "houses", "rows": _ROWS},
    "Read a stored dataset again": {"from": "ds_…", "options": {"types": {"rooms": "category"}}},
}
