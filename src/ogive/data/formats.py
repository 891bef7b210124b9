"""The formats of data files. This module imports nothing heavy."""

FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), "Excel"),
    **dict.fromkeys((".sav", ".zsav", ".por"), "SPSS"),
    **dict.fromkeys((".sas7bdat", ".xpt"), "SAS"),
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    ".dta": "Stata",
}
"""The format that each extension names. Any other file is text."""
