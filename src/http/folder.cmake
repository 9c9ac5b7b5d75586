# The files that the port serves.
tarn_embed(tarn_http ${CMAKE_CURRENT_LIST_DIR}/home.html ${CMAKE_CURRENT_LIST_DIR}/openapi.json)
