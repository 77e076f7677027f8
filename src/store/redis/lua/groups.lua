-- Lists the groups.
return backlogs()
