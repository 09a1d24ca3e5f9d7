output_staging: {layout: versioned}
