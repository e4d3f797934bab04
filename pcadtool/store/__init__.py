"""An output folder. No other package locks, publishes or opens a result, or says whose it is or whether it is current.

stored       open a result
publishing   give a result its folder, or publish a new version of one; `folders` does the writing
identity     whether two runs are of one patient, or of one case
marks        whether a result is current
owed         the cases that have no result yet, or failed
retiring     take a result or an owed case out of force
patients     everything that patients have, for `combine`
earlier      what earlier releases stored otherwise

`manifest`, `identity`, `marks`, `owed` and `folders` load no image library, so that an idle watcher stays quick.
"""
