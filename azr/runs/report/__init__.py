"""One offline HTML page on one or more runs: is it learning, and what is it inventing?"""
